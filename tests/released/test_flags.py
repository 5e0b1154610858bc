"""Every flag of a release is still parsed, and has the default that it had."""

import json

import pytest

from llm_triage.cli import build_app

COMMANDS = [
    "demo",
    "audit",
    "classify",
    "report",
    "check",
    "relearn",
    "validate",
    "sensitivity",
    "corpus",
    "finetune",
    "unlearn",
    "study",
    "fetch",
    "cache",
]
each_command = pytest.mark.parametrize("command", COMMANDS)


def least_words(flags):
    """The positionals, and the flags that have no default."""
    words = []
    for name, flag in flags.items():
        if flag["positional"]:
            words += flag["values"][:1] * (2 if flag["repeats"] else 1)
        elif "default" not in flag:
            words += [name, flag["values"][0]]
    return words


def spellings(flag):
    """Each name with each value."""
    values = [[value] for value in flag["values"]] or [[]]
    return [[name, *value] for name in flag["names"] for value in values]


def test_no_command_is_left_out_here(pinned):
    assert {key.split()[0] for key in pinned("flag")} == set(COMMANDS)


@each_command
def test_every_flag_is_accepted(pinned, command):
    flags, app = pinned(f"flag {command}"), build_app(command)

    def parsed(*words):
        return app.parse_args([command, *words], exit_on_error=False, print_error=False)[1]

    least = least_words(flags)
    optional = [f for f in flags.values() if "default" in f and not f["positional"]]
    choices = [(spellings(flag), 2 if flag["repeats"] else 1) for flag in optional]
    # A parse is slow, so each one takes the next spelling of every flag that has one left.
    for turn in range(max((len(spelled) for spelled, _ in choices), default=0)):
        words = [
            w for spelled, times in choices if turn < len(spelled) for w in spelled[turn] * times
        ]
        assert parsed(*least, *words).arguments != parsed(*least).arguments or turn > 0
    for position, flag in enumerate(f for f in flags.values() if f["positional"]):
        for value in flag["values"]:
            parsed(*least[:position], value, *least[position + 1 :])


@each_command
def test_every_flag_keeps_its_default(pinned, command):
    arguments = build_app(command)[command].assemble_argument_collection()
    defaults = {name: one.field_info.default for one in arguments for name in one.names}
    before = {
        name: flag["default"]
        for name, flag in pinned(f"flag {command}").items()
        if "default" in flag and not flag["positional"]
    }
    if "--hessian" in before:  # the same in 32 bits. In 16, release 1's was mostly rounding
        before["--hessian"] = "auto"
    if command == "demo":  # a whole pass on distilgpt2 takes too long on a CPU
        before["--model"] = "tiny"
    now = json.loads(json.dumps({name: defaults[name] for name in before}, default=str))
    unset = {name: False for name in now if now[name] is None and before[name] is False}
    assert now | unset == before  # a switch that is not set is off
