import ast
import gc
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import mg_agents
import mg_envs
from mg_envs.models.dynamics import Dynamics

ROOT = Path(__file__).parent.parent

ENVS_ORDER = """_support solvers spec foreign data policies planning models exact games envs
    recording logs adapters"""
AGENTS_ORDER = """tuning features estimators confidence algorithms analysis adapters experiments
    cli"""
LAYERS = [
    *(f"mg_envs.{name}" for name in ENVS_ORDER.split()),
    *(f"mg_agents.{name}" for name in AGENTS_ORDER.split()),
]
LEARNERS = tuple(f"mg_agents.{name}" for name in AGENTS_ORDER.split()[:5])
GROUND_TRUTH = ("mg_envs.models", "mg_envs.exact", "mg_envs.games", "mg_envs.recording")
SOURCES = [
    path
    for path in sorted(ROOT.glob("mg_*/**/*.py"))
    if len(path.relative_to(ROOT).parts) > 2 or path.stem != "__init__"
]


def layer(module):
    return ".".join(module.split(".")[:2])


def own_layer(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts[:2])


def imported_layers(path):
    """The layers that a file imports from, with a package's public names traced to their homes."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (
                layer(a.name) for a in node.names if a.name.startswith(("mg_envs.", "mg_agents."))
            )
        elif isinstance(node, ast.ImportFrom) and node.module in ("mg_envs", "mg_agents"):
            for alias in node.names:
                target = getattr(__import__(node.module, fromlist=[alias.name]), alias.name)
                yield layer(getattr(target, "__module__", target.__name__))
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("mg_"):
            yield layer(node.module)


def test_modules_import_only_from_those_above():
    upward = [
        (str(path.relative_to(ROOT)), target)
        for path in SOURCES
        for target in imported_layers(path)
        if LAYERS.index(target) > LAYERS.index(own_layer(path))
    ]
    assert upward == []


def test_learners_never_name_the_true_game():
    for path in (path for path in SOURCES if own_layer(path) in LEARNERS):
        assert not set(imported_layers(path)) & set(GROUND_TRUTH), path
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        assert not attributes & {"game", "dynamics", "expected_next", "transition_matrix"}, path


def reachable(root):
    """Every object that `root` holds, through attributes, containers, closures and array bases."""
    seen, stack = {}, [root]
    while stack:
        item = stack.pop()
        if id(item) in seen or isinstance(item, type | types.ModuleType):
            continue
        seen[id(item)] = item
        if isinstance(item, types.FunctionType):
            stack += item.__closure__ or ()
        else:
            stack += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return seen.values()


@pytest.mark.parametrize("id", mg_envs.game_ids())
def test_knowledge_holds_neither_the_game_nor_its_transitions(id):
    game = mg_envs.make_game(id)
    secrets = [game.dynamics.cumulative, game.dynamics.next_states]
    secrets += [getattr(game, name, None) for name in ("_probabilities", "mu", "theta", "weights")]
    secrets = [secret for secret in secrets if isinstance(secret, np.ndarray)]
    for item in reachable(game.knowledge):
        assert not isinstance(item, mg_envs.Game | Dynamics)
        if isinstance(item, np.ndarray):
            assert not any(np.may_share_memory(item, secret) for secret in secrets)


class Sealed:
    """An environment that offers nothing but its knowledge, `reset` and `step`."""

    def __init__(self, env):
        self.knowledge, self.reset, self.step = env.knowledge, env.reset, env.step
        self.possible_agents = env.possible_agents


def test_agents_learn_the_same_without_the_game():
    def tables(wrap):
        env = wrap(mg_envs.make("LinearMixture-v0"))
        data = mg_envs.collect(mg_envs.make("LinearMixture-v0"), 200, seed=0)
        agents = mg_agents.PMVI(env).fit(data), mg_agents.KernelCCEVTR(env, seed=0).learn(30)
        return [agent.policies.max.table for agent in agents]

    np.testing.assert_array_equal(tables(Sealed), tables(lambda env: env))


@pytest.mark.parametrize("package", [mg_envs, mg_agents])
def test_every_public_name_loads_and_is_documented(package):
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []


def test_help_and_imports_load_neither_numba_nor_torch():
    script = (
        "import sys, mg_envs, mg_agents.cli as cli; cli.build_parser().format_help();"
        "print(sorted({'numba', 'torch', 'scipy', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_help_does_not_load_the_library():
    script = (
        "import sys, mg_agents.cli as cli; cli.build_parser().format_help();"
        "print(sorted({'mg_envs', 'numpy', 'gymnasium'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_without_extras_the_packages_open_and_a_missing_one_gives_its_command():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "stable_baselines3", "pyspiel", "minari"]))
import inspect, mg_agents, mg_envs
inspect.getmembers(mg_agents), inspect.getmembers(mg_envs)
for use in (
    lambda: mg_agents.SB3VecEnv,
    lambda: mg_agents.NeuralCCEVTR(mg_envs.make("LinearMixture-v0")),
    lambda: mg_agents.NeuralPMVI(mg_envs.make("Matrix-v0")),
    lambda: mg_envs.from_openspiel("goofspiel"),
    lambda: mg_envs.to_minari(game := mg_envs.make("Matrix-v0"), mg_envs.collect(game, 1), "m-v0"),
):
    try:
        use()
    except ModuleNotFoundError as error:
        print(str(error).partition("pip install ")[2])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert printed == ['".[sb3]"', *['".[torch]"'] * 2, '".[openspiel]"', '".[minari]"']
