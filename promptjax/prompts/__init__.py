"""From a task and texts to tokens: templates, verbalizers, task files, the tokenizer."""
