"""Divides a machine's cores among the tasks that its Dask workers can run at once."""

from concurrent.futures import ThreadPoolExecutor

from distributed import Client, get_client, get_worker
from distributed.comm.addressing import get_address_host

from fuzzgen.cpus import CpuLimits, cpu_limits

ANSWER_SECONDS = 5  # a worker that has hung must not hold up the others


def cores_per_task() -> int:
    """Runs in a Dask task. Returns an even share among the threads of all workers that use the same CPUs.

    Workers on one host with other CPUs or another quota, such as those of another Slurm job, do not count.
    """
    worker = get_worker()
    client = get_client()
    host = get_address_host(worker.address)
    threads = client.nthreads()
    neighbours = [address for address in threads if address != worker.address and get_address_host(address) == host]
    ours = cpu_limits()
    theirs = _ask_for_limits(client, neighbours) if neighbours else {}
    competing = sum(threads[address] for address in neighbours if theirs.get(address, ours) == ours)
    return max(ours.cores // int(worker.state.nthreads + competing), 1)


def _ask_for_limits(client: Client, workers: list[str]) -> dict[str, CpuLimits]:
    """Returns the limits by address. Any of the workers may be missing."""
    pool = ThreadPoolExecutor(1)
    try:
        return dict(pool.submit(client.run, cpu_limits, workers=workers, on_error="ignore").result(ANSWER_SECONDS))
    except TimeoutError:
        return {}
    finally:
        pool.shutdown(wait=False)
