"""Measures what the workloads' table does not: first calls, overheads, memory and scaling."""

import argparse

from bench.extras import on_cpu, on_gpu
from bench.machine import Ceilings
from bench.results import add_common_options, apply_common_options, save, start_results
from bench.summary import finding_cells
from bench.worker import Worker

MEASUREMENTS = {
    "cpu": [on_cpu.call_time, on_cpu.scaling, on_cpu.growth, on_cpu.scratch],
    "cuda": [
        on_gpu.call_time,
        on_gpu.latency,
        on_gpu.scratch,
        on_gpu.host_arrays,
        on_gpu.first_call,
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.extras", description=__doc__)
    listing = "; ".join(
        f"on {device}: {', '.join(each.__name__ for each in measurements)}"
        for device, measurements in MEASUREMENTS.items()
    )
    parser.add_argument("names", nargs="*", help=f"default: all of them; {listing}")
    add_common_options(parser)
    options = parser.parse_args()
    apply_common_options(options)
    known = {each.__name__: each for each in MEASUREMENTS[options.device]}
    if unknown := set(options.names) - set(known):
        parser.error(f"no measurement {', '.join(unknown)} on {options.device}; {listing}")

    with Worker(options.device) as worker:
        results = start_results(worker) | {"kind": "extras", "findings": {}}
        print(results["machine"])
        for name in options.names or known:
            print(f"\n{name}")
            findings = results["findings"][name] = []
            for finding in known[name](worker, Ceilings(**results["ceilings"])):
                findings.append(finding)
                print(
                    "  {:<26} {:>9}  {:<38} {:>7}  {}".format(*finding_cells(finding)), flush=True
                )
            save([results], options.json)


if __name__ == "__main__":
    main()
