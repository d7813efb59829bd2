"""Records how it was started, and does what the plan has for its process and attempt."""

import os
import signal
import sys
import time
from pathlib import Path

import world

process = os.environ.get("PROMPTJAX_PROCESS", "0")
attempt, plan = world.load("cloud")["preemptions"], world.load("plan")
action = plan[attempt].get(process, 0) if attempt < len(plan) else 0
if action == "stubborn":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
else:
    signal.signal(signal.SIGINT, lambda *_: (world.record("interrupted"), sys.exit(130)))
signal.signal(signal.SIGTERM, lambda *_: (world.record("terminated"), sys.exit(143)))
prefixes = ("PROMPTJAX_COORDINATOR", "PROMPTJAX_PROCESS", "JAX_", "CUDA_")
world.record(
    "promptjax",
    process=int(process),
    pid=os.getpid(),
    environment={name: value for name, value in os.environ.items() if name.startswith(prefixes)},
    stdin=sys.stdin.read() if {"-", "--input=-"} & set(sys.argv) else None,
    files={str(path): path.read_text() for path in Path().glob("data/*") if path.is_file()},
)
print(f"message of {process}", file=sys.stderr, flush=True)

if action in ("hang", "stubborn"):
    time.sleep(60)
elif action:
    while not world.started(int(os.environ.get("PROMPTJAX_PROCESSES", 1)), attempt):
        time.sleep(0.02)
    time.sleep(0.1 if action == "kill" else 0)
if action == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
if action in ("preempt", "repair", "remove"):
    world.save("cloud", world.load("cloud") | dict(event=action, preemptions=attempt + 1))
    sys.exit(1)
if process == "0" and not action:
    print("result")
    for argument in sys.argv:
        if argument.startswith("--output="):
            Path(argument.removeprefix("--output=")).write_text("result")
sys.exit(action)
