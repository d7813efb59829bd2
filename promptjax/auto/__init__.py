"""The default method. All that it guesses is here, so that the named methods stay exact.

    logit[text, class] = sum over sources of weight[source] * score[source, text, class]
                       + what similar texts and labelled texts add
                       + what the class's share adds

`model` adds up these terms. `fitting` gathers the evidence for it, from the `sources` of a `plan`.
"""

# Raised whenever `auto` would answer otherwise, so that a sweep reuses no stale cell.
REVISION = 9
