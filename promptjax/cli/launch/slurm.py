"""Submits a command as a Slurm job, with one process a node that uses all of the node's GPUs.

The nodes must see this folder and this Python environment.
"""

import secrets
import subprocess
import time
from pathlib import Path

from absl import flags

from promptjax.cli.launch import logs, shell
from promptjax.cli.launch.command import COORDINATOR, PROCESS, PROCESSES, Command, required
from promptjax.cli.launch.workers import exit_status
from promptjax.errors import PromptjaxError

# srun's status is the highest of the tasks', and so that of one which it killed. Hence the first
# task to fail leaves its own in a file, which `set -C` keeps the others from replacing. A process
# that has only lost a peer ends with 1 or 134, so those give way to any other status.
# sbatch's own status is 0 also for a job that was cancelled in the queue, so success leaves a mark.
_SCRIPT = """\
#!/bin/bash
task() {{
  {identity}
  {command} </dev/null && return
  local status=$?
  echo "launch: process $SLURM_PROCID on $HOSTNAME ended with status $status." >&2
  ((status == 1 || status == 134)) && sleep 1
  (set -C; echo $status >{first}) 2>/dev/null
  return $status
}}

unset {variables}
{job}
# Some versions of srun do not inherit this from the job.
[[ -z $SLURM_CPUS_PER_TASK ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
rm -f -- {first}
srun --ntasks={nodes} --ntasks-per-node=1 --kill-on-bad-exit=1 --export=ALL \\
  bash -c "$(declare -f task); task" && {{ {mark}; exit; }}
status=$?
[[ -s {first} ]] && status=$(<{first})
rm -f -- {first}
exit $status
"""
# Jobs may share a node, so the port goes by the job. It is below those that the kernel hands out.
_JOB = f"""\
host=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export {COORDINATOR}=$host:$((20000 + SLURM_JOB_ID % 10000)) {PROCESSES}=$SLURM_JOB_NUM_NODES"""


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_integer("nodes", 1, "How many to use.", lower_bound=1, flag_values=values)
    help_text = "For sbatch, as in --sbatch_flag=--gpus-per-node=4; may be repeated."
    flags.DEFINE_multi_string("sbatch_flag", None, help_text, values)
    help_text = "Wait for the job and exit with its status. Ctrl-C then cancels it."
    flags.DEFINE_bool("wait", True, help_text, values)
    logs.define_flag(values)


def run(values: flags.FlagValues, command: Command | None) -> int:
    command = required(command)
    command.refuse_stdin()
    name = f"promptjax-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    ends = ("out", "log", "status", "done")
    out, log, first, done = (logs.folder(values) / f"{name}.{end}" for end in ends)
    script = _script(command, values.nodes, first, done if values.wait else None)
    sbatch = [
        *("sbatch", "--requeue", *shell.options(values, "sbatch_flag")),
        # These come last, so that they win: the script and the cancelling rely on them.
        *(f"--job-name={name}", f"--nodes={values.nodes}", "--ntasks-per-node=1"),
        *(f"--output={_literal(out)}", f"--error={_literal(log)}", "--open-mode=append"),
        *(["--wait"] if values.wait else []),
    ]
    if values.dry_run:
        print(f"{shell.line(sbatch)} <<'{name}'\n{script}{name}")
        return 0
    shell.require("sbatch", "Run this on a login node of a Slurm cluster, or give --dry_run.")
    logs.create(log.parent)
    shell.say(f"the job's messages go to {log}, and its standard output to {out}.")
    try:
        submitted = subprocess.run(sbatch, input=script.encode(errors="surrogateescape"))
    except BaseException:
        # By name, because we may be stopped before sbatch has told the job's id.
        shell.say(f"cancelling {name}.")
        subprocess.run(["scancel", f"--name={name}"], start_new_session=True)
        raise
    logs.show_end(log)
    if submitted.returncode or not values.wait:
        return exit_status(submitted.returncode)
    if not done.exists():
        shell.say(f"{name} did not finish: it was cancelled, or Slurm could not run it.")
        return 1
    done.unlink()
    return 0


def _script(command: Command, nodes: int, first: Path, done: Path | None) -> str:
    return _SCRIPT.format(
        # sbatch refuses a script that has a DOS line break in it.
        command=shell.line(command.in_this_python()).replace("\r", "'$'\\r''"),
        identity=f"export {PROCESS}=$SLURM_PROCID" if nodes > 1 else ":",
        job=_JOB if nodes > 1 else "",
        variables=f"{COORDINATOR} {PROCESSES} {PROCESS}",
        first=shell.line([str(first)]),
        mark=f": >{shell.line([str(done)])}" if done else ":",
        nodes=nodes,
    )


def _literal(path: Path) -> str:
    """Slurm reads the name of a log as a pattern."""
    if "\\" in str(path):
        raise PromptjaxError(f"Slurm cannot write to {path.parent}. Give --logs with no backslash.")
    return str(path).replace("%", "%%")
