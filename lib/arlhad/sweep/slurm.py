"""A batch on Slurm: a job array for each wave, then the reports. Nothing polls, so no `sacct` is needed."""

import functools
import re
import shutil
import subprocess
import threading
from typing import Any

import submitit

from arlhad.errors import InputError
from arlhad.sweep.batch import attempt, conclude, stored_failures
from arlhad.sweep.execute import Outcome
from arlhad.sweep.plan import Job, Plan


class Task(submitit.helpers.Checkpointable):
    """One job. Being checkpointable, it is requeued when it is pre-empted or runs out of time."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> None:
        outcome = Outcome()
        # On the main thread, papermill would take over the signals that submitit requeues on.
        worker = threading.Thread(target=attempt, args=(self.job, None, outcome), daemon=True)
        worker.start()
        worker.join()
        print(self.job, *outcome.said, sep="\n")
        if outcome.error:
            raise InputError(outcome.error)


def finish(plan: Plan) -> None:
    if conclude(plan, stored_failures(plan)):
        raise InputError("Some runs failed. They are listed above.")


def submit(plan: Plan, todo: list[Job]) -> None:
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on this machine's PATH.")
    config = (
        subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True).stdout
        if shutil.which("scontrol")
        else ""
    )
    most = max(int(next(iter(re.findall(r"MaxArraySize *= *(\d+)", config)), 1001)) - 1, 1)
    wanted, earlier = set(map(id, todo)), list[str]()
    for wave in plan.waves:
        tasks, arrays = [Task(job) for job in wave if id(job) in wanted], []
        for start in range(0, len(tasks), most):
            submitted = _submit(plan, plan.slurm, earlier, tasks[start : start + most])
            arrays.append(submitted[0].job_id.partition("_")[0])
            print(f"Submitted {len(submitted)} runs as job {arrays[-1]}.")
        earlier += arrays
    no_gpu = {name: value for name, value in plan.slurm.items() if "gpu" not in name and name != "gres"}
    last = _submit(plan, no_gpu, earlier, [functools.partial(finish, plan)])[0]
    print(f"The analysis follows as job {last.job_id}, and writes the table and any failures to {last.paths.stdout}")


def _submit(plan: Plan, resources: dict[str, Any], after: list[str], tasks: list[Any]) -> list[Any]:
    executor = submitit.SlurmExecutor(plan.output_dir / "slurm")
    # afterany, since a job that waits with afterok never starts once one run has failed.
    order = {"dependency": "afterany:" + ":".join(after)} if after else {}
    given: dict[str, Any] = (
        {"time": 240, "job_name": plan.name} | ({} if "cpus_per_gpu" in resources else {"cpus_per_task": 2}) | resources
    )
    if cpus := given.get("cpus_per_task"):  # the srun of Slurm 22.05 does not inherit this
        given["srun_args"] = [f"--cpus-per-task={cpus}", *given.get("srun_args", [])]
    try:
        executor.update_parameters(**given | order)
        return executor.submit_array(tasks)
    except (ValueError, submitit.core.utils.FailedJobError) as error:
        raise InputError(f"Slurm did not take the batch: {error}") from None
