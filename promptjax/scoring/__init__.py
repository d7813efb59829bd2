"""The methods. Each turns texts into raw scores, and all device work happens here."""
