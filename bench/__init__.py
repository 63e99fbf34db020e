"""The benchmark of tilewise. Run `python -m bench --help` from the repository's root.

A script can use its parts directly:

    from bench.case import Case
    from bench.gpu import Gpu
    from bench.measure import make_job
    from bench.workloads import WORKLOADS

    gpu = Gpu()
    ceilings = gpu.ceilings()
    for case in WORKLOADS["conv-16"].case("cuda"), Case.parse("box_sum(uint8[999,64,64], size=9)"):
        job = make_job(gpu, case)
        job.check()
        print(case, ceilings.floor(case) / gpu.time(job.run))
"""
