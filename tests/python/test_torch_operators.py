"""Autograd, torch.func and PyTorch's compilers."""

import io

import numpy as np
import pytest

import tilewise as tw
from devices import run_python
from differentiable import CASES, TYPICAL, each

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def tensors(case, place, dtype="float64"):
    return [torch.tensor(each, device=place, requires_grad=True) for each in case.inputs(dtype)]


def ramp(*shape, place="cpu"):
    return torch.arange(float(np.prod(shape)), device=place).reshape(shape).sin()


def pairs(images):
    return tw.box_sum(images, (1, 2))


def their_pairs(images):
    return images[..., 1:] + images[..., :-1]


@each(CASES, share=3)
def test_gradcheck(place, case):
    """`fast_mode` checks ⟨Ax, y⟩ = ⟨x, Aᵀy⟩, and also that a second run has the same bits."""
    inputs, step = tensors(case, place), 1e-7
    assert torch.autograd.gradcheck(
        case, inputs, eps=step, atol=1e-5, rtol=1e-5, fast_mode=True, check_forward_ad=True
    )
    if case.is_multilinear:
        function, varied = case, inputs
    elif case.is_linear(0):
        function, varied = lambda images: case(images, inputs[1].detach()), inputs[:1]
    else:
        return
    assert torch.autograd.gradgradcheck(
        function, varied, eps=step, atol=1e-5, rtol=1e-5, fast_mode=True, check_fwd_over_rev=True
    )


@each([case for case in CASES if case.is_typical or "channel_axis" in case.options])
def test_jacobians_and_vmap(place, case):
    inputs = [each.detach() for each in tensors(case, place)]
    every = tuple(range(len(inputs)))
    assert_close(torch.func.jacfwd(case, every)(*inputs), torch.func.jacrev(case, every)(*inputs))

    def value_and_gradients(*given):
        return torch.func.grad_and_value(lambda *x: case(*x).square().sum(), every)(*given)

    for index in every:
        other = inputs[index].clone()
        other[..., :2, :] *= 0.9
        mapped = [*inputs[:index], torch.stack([inputs[index], other], 1), *inputs[index + 1 :]]
        axes = tuple(1 if i == index else None for i in every)
        gradients, values = torch.func.vmap(value_and_gradients, axes)(*mapped)
        expected = value_and_gradients(*inputs[:index], other, *inputs[index + 1 :])
        assert_close((tuple(each[1] for each in gradients), values[1]), expected)


def test_second_derivatives_in_every_order(place):
    def ours(x):
        return tw.correlate(x, x[:2, :2].sin(), "valid").square().sum()

    def theirs(x):
        return torch.conv2d(x[None], x[None, None, :2, :2].sin()).square().sum()

    x, func = ramp(3, 4, place=place).double(), torch.func
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            assert_close(outer(inner(ours))(x), func.hessian(theirs)(x))


def test_the_gradients_of_grid_sample(place):
    images, points = ramp(2, 3, 9, 8, place=place), 5 + 6 * ramp(2, 6, 7, 2, place=place)
    inputs = images.requires_grad_(), points.requires_grad_()
    grid = points / torch.tensor([3.5, 4], device=place) - 1
    theirs = torch.nn.functional.grid_sample(images, grid, align_corners=True)
    ours = tw.remap(images, points[:, None])
    assert_close(*[torch.autograd.grad(each, inputs, theirs.detach()) for each in (ours, theirs)])


def test_a_second_derivative_by_positions_is_refused():
    images, points = ramp(4, 4), (1.5 + ramp(2, 2, 2)).requires_grad_()
    (gradient,) = torch.autograd.grad(tw.remap(images, points).sum(), points, create_graph=True)
    with pytest.raises(
        NotImplementedError, match="remap is differentiable only once in its points"
    ):
        gradient.sum().backward()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_gradients_have_their_inputs_types_and_places(place, dtype):
    images = ramp(2, 5, 6, place=place).to(getattr(torch, dtype)).requires_grad_()
    masks = torch.nn.Parameter(ramp(2, 3).double())
    tw.convolve(images, masks, dtype=dtype).sum().backward()
    assert_close(images.grad, masks.detach().sum().to(images).expand(2, 5, 6))
    assert_close(masks.grad, images.detach().double().sum().cpu().expand(2, 3))
    assert not tw.convolve(images, masks, dtype="uint8").requires_grad


def test_other_arguments_may_be_lists_or_numpy(place):
    images = ramp(3, 4, place=place).requires_grad_()
    tw.convolve(images, [[1, 2]]).sum().backward()
    assert images.grad.tolist() == [[3] * 4] * 3
    masks = torch.ones(1, 1, requires_grad=True)
    tw.convolve(np.ones((3, 4), "f4")[::-1], masks).sum().backward()
    assert masks.grad.item() == 12
    out = torch.empty(3, 3, device=place)
    assert tw.box_sum(images, (1, 2), out=out) is out
    assert_close(*[torch.autograd.grad(each.sum(), images) for each in (out, their_pairs(images))])


def test_errors_are_those_of_a_plain_call():
    x = ramp(32, 32, 3)
    for call in [
        lambda x: tw.box_sum(x, 2),
        lambda x: tw.box_sum(x, 2.5, channel_axis=-1),
        lambda x: tw.box_sum(x, 2, "all", channel_axis=-1),
        lambda x: tw.box_sum(x, 2, fill="0", channel_axis=-1),
        lambda x: tw.box_sum(x, 2, channel_axis=-1, dtype="int8"),
        lambda x: tw.convolve(x, [[1j]], channel_axis=-1),
        lambda x: tw.dot(x, x[0, :2]),
    ]:
        with pytest.raises((TypeError, ValueError)) as plain:
            call(x)
        with pytest.raises(plain.type) as followed:
            call(x.clone().requires_grad_())
        assert str(followed.value) == str(plain.value)


def test_only_what_a_gradient_reads_is_kept():
    images, masks, kept = ramp(9, 9).requires_grad_(), ramp(2, 2), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.shape), id):
        tw.convolve(tw.gaussian(images, 1), masks)
    assert kept == [masks.shape]


def test_a_backward_pass_can_be_captured():
    if not tw.info().gpus:
        pytest.skip("no GPU")
    images, matrix = ramp(2, 40, 40, place="cuda").requires_grad_(), [[1, 0.1, 0], [0, 1, 0.5]]
    masks = ramp(3, 3, place="cuda").requires_grad_()

    def step():
        loss = tw.convolve(tw.warp_affine(images, matrix), masks).square().sum()
        return torch.autograd.grad(loss, (images, masks))

    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(graph, stream=side):
        found = step()
    images.detach().cos_()
    graph.replay()
    assert_close(found, step(), rtol=0, atol=0)


def traced_operators(function, inputs):
    """Each of our operators that a call reaches, with its arguments."""
    calls = []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "tilewise":
                calls.append((operator, arguments))
            return operator(*arguments, **keywords or {})

    with Recorder():
        function(*inputs)
    return calls


@each(TYPICAL, typical=[pytest.mark.exhaustive])
def test_opcheck(place, case):
    def all_derivatives(*inputs):
        torch.autograd.grad(case(*inputs).sum(), inputs)
        with torch.autograd.forward_ad.dual_level():
            case(*[torch.autograd.forward_ad.make_dual(x.detach(), x.detach()) for x in inputs])

    for operator, arguments in traced_operators(all_derivatives, tensors(case, place, "float32")):
        is_first = operator.name().endswith(case.operation)
        given = [
            each.detach().requires_grad_(each.numel() > 0 and (is_first or case.is_multilinear))
            if torch.is_tensor(each)
            else each
            for each in arguments
        ]
        torch.library.opcheck(operator, given)


def test_opcheck_with_colours(place):
    import tilewise.torch  # noqa: F401

    images = ramp(2, 3, 5, 6, place=place).to(memory_format=torch.channels_last).requires_grad_()
    masks = ramp(3, 2, 2, place=place).requires_grad_()
    torch.library.opcheck(torch.ops.tilewise.convolve.default, (images, masks))


def backend(request):
    return "inductor" if request.config.getoption("exhaustive") else "aot_eager"


def test_compiled_equals_eager(request, place):
    inputs = [tensors(case, place, "float32") for case in TYPICAL]
    functions = [(getattr(tw, case.operation), case.options) for case in TYPICAL]

    def everything(inputs):
        return [f(*x, **options) for (f, options), x in zip(functions, inputs, strict=True)]

    found = []
    for function in (
        everything,
        torch.compile(everything, fullgraph=True, backend=backend(request)),
    ):
        results = function(inputs)
        leaves = [each for own in inputs for each in own]
        found.append((results, torch.autograd.grad(results, leaves, [r.detach() for r in results])))
    assert_close(*found, rtol=0, atol=0)


def test_one_compile_serves_every_size(request, place):
    def layer(images, masks):
        smooth = tw.correlate(tw.convolve(images, masks), [[1, 2]], "same", dtype="float32")
        return tw.warp_affine(smooth, np.eye(2, 3), shape=images.shape[-2:])

    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=backend(request))
    for stance, (n, rows, columns) in (
        ("default", (7, 11, 12)),
        ("fail_on_recompile", (9, 20, 15)),
    ):
        inputs = ramp(n, rows, columns, place=place).requires_grad_(), ramp(n, 4, 5, place=place)
        with torch.compiler.set_stance(stance):
            results = compiled(*inputs), layer(*inputs)
        assert_close(*[(each, *torch.autograd.grad(each.sum(), inputs[0])) for each in results])


def test_transforms_inside_a_compiled_function(request, place):
    def derivatives(function, x):
        gradients = torch.func.vmap(torch.func.grad(lambda y: function(y).square().sum()))(x)
        return gradients, torch.func.jvp(function, (x,), (x.cos(),))

    x = ramp(2, 3, 4, place=place)
    compiled = torch.compile(derivatives, fullgraph=True, backend=backend(request))
    assert_close(compiled(pairs, x), derivatives(their_pairs, x))


def test_options_that_change_between_compiled_calls(request):
    def smooth(x, sigma):
        return tw.gaussian(x, sigma, boundary="constant", fill=sigma, dtype=np.float64)

    compiled, x = torch.compile(smooth, fullgraph=True, backend=backend(request)), ramp(5, 6)
    for sigma in (1.0, 2.0, 3.0):
        assert_close(compiled(x, sigma), smooth(x, sigma), rtol=0, atol=0)


def test_a_call_on_other_arrays_breaks_the_graph(request):
    def function(x):
        return x * 2 + torch.from_numpy(tw.box_sum([[1.0, 2.0]], (1, 2)))

    assert torch.compile(function, backend=backend(request))(torch.ones(1)).item() == 5


def measure(images):
    reference = images[0]
    found = tw.locate(images, reference[20:40, 24:44])
    field = tw.track(images, reference, 16, 4)
    matrices = tw.align(images, reference)
    results = found.shift, found.status, field.centres, field.shift, field.points((64, 70))
    return *results, matrices, tw.stack(images, matrices), tw.windows(images, 16, (20, 9))


def test_motion_compiles_and_refuses_only_gradients(request, place, rng):
    frame = torch.tensor(tw.gaussian(rng.random((64, 70), "f4"), 1), device=place)
    images = torch.stack([frame, frame.roll(2, 1)])
    expected = measure(images)
    images.requires_grad_()
    for function in (measure, torch.compile(measure, fullgraph=True, backend=backend(request))):
        found = function(images)
        assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
        with pytest.raises(NotImplementedError, match=r"has no derivative.*\.detach\(\)"):
            found[0].sum().backward()
    assert_close(
        torch.vmap(measure)(images.detach()[None]), [e[None] for e in expected], equal_nan=True
    )
    with pytest.raises(NotImplementedError, match="locate has no derivative"):
        torch.func.jvp(measure, (images,), (images,))


def as_module(function):
    return type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()


@pytest.mark.filterwarnings("ignore:torch.from_numpy results are registered as constants")
@pytest.mark.parametrize(
    "name", ["real", "fake", "symbolic", "pre_dispatch", "jit", "fx", "export", "functionalize"]
)
def test_traces(place, name):
    from torch.fx.experimental.proxy_tensor import make_fx

    if name == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch no longer has it")
    trace = {
        "jit": lambda f, x: torch.jit.trace(f, x, check_trace=False),
        "fx": lambda f, x: torch.fx.symbolic_trace(as_module(f)),
        "export": lambda f, x: torch.export.export(as_module(f), (x,)).module(),
        "pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
        "functionalize": lambda f, x: torch.func.functionalize(f),
    }.get(name, lambda f, x: make_fx(f, tracing_mode=name)(x))
    traced = trace(lambda x: tw.correlate(pairs(x), [[2]]), torch.ones(3, 4, device=place))
    later = ramp(3, 4, place=place).requires_grad_(name != "functionalize")
    results = traced(later), 2 * their_pairs(later)
    assert_close(*results)
    if later.requires_grad:
        assert_close(*[torch.autograd.grad(each.sum(), later) for each in results])


def test_an_exported_program_takes_other_sizes():
    sizes = [{0: torch.export.Dim("n"), 2: torch.export.Dim("w", min=5)}]
    program = torch.export.export(as_module(pairs), (ramp(2, 3, 6),), dynamic_shapes=sizes)
    torch.export.save(program, saved := io.BytesIO())
    later = ramp(5, 3, 9)
    assert_close(torch.export.load(saved).module()(later), their_pairs(later))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_linearize():
    x = ramp(3, 4)
    assert_close(torch.func.linearize(pairs, x)[1](x.cos()), their_pairs(x.cos()))


def test_plain_tensors_inside_a_transform():
    x = ramp(2, 3, 4)
    for transform in (torch.func.functionalize, torch.func.jacrev, torch.func.vmap):
        found = [transform(lambda y, f=f: y[..., 1:] * f(x))(x) for f in (pairs, their_pairs)]
        assert_close(*found)


def test_tensors_without_values():
    result = tw.convolve(torch.empty(5, 8, 9, device="meta"), [[1, 2]])
    assert (result.shape, result.dtype, result.is_meta) == ((5, 8, 10), torch.float32, True)


@pytest.mark.exhaustive
def test_the_first_call_of_a_process_may_be_a_compiled_one():
    code = """
        import torch, tilewise as tw
        compiled = torch.compile(lambda x: tw.box_sum(x, 2), fullgraph=True, backend="aot_eager")
        print(compiled(torch.ones(2, 2)).item())
    """
    assert run_python(code) == "4.0"
