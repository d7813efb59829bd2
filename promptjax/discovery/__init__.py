"""Finds the classes of unread texts: groups their vectors, and names each group by its phrases."""
