"""The peak memory of the pseudo-perplexity of one 510-token text: python benchmarks/memory.py"""

import json
import resource
import subprocess
import sys
import time

SENTENCE = "The ferry left the harbour at dawn, and the gulls followed it out to sea. "

if __name__ == "__main__":
    command = [sys.executable, "-m", "promptjax", "perplexity", "--model=FacebookAI/roberta-base"]
    start = time.perf_counter()
    row = json.dumps({"text": SENTENCE * 40})
    result = json.loads(subprocess.check_output([*command, "--input=-"], input=row, text=True))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(f"{result['tokens']} tokens: {peak / 1e9:.2f} GB, {time.perf_counter() - start:.0f} s")
