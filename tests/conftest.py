"""The Python suite's options. pytest looks for them only this near the root, before it parses."""


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        choices=["cpu", "gpu", "cupy", "torch", "staged"],
        help="where to run; may be repeated (default: cpu, and gpu if there is one)",
    )
    parser.addoption("--emulator", action="store_true", help="use the build's GPU emulator")
    parser.addoption("--exhaustive", action="store_true", help="also run what is marked exhaustive")
