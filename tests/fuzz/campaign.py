"""Tries programs under one group of settings, and shrinks each that differs into a test."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

from tests.fuzz import arithmetic, chains
from tests.fuzz.isolation import Child
from tests.fuzz.machine import difference
from tests.fuzz.vetting import vetted
from tests.fuzz.writer import generate

TIERS = {
    "compiled": {"XLA_TIER": "compiled"},
    "interpreted": {"XLA_TIER": "interpreted"},
    "direct": {"XLA_TIER": "direct"},
    "auto": {"XLA_TIER": "auto"},
    "accelerator": {"XLA_TIER": "compiled", "XLA_CPU_AS_ACCELERATOR": "1"},
}


def shrink(program, differs, vet=vetted):
    """A program that still differs, and from which no single statement can be dropped."""
    width = max(len(program) // 2, 1)
    while True:
        before = len(program)
        for start in reversed(range(0, len(program), width)):
            shorter = vet(program[:start] + program[start + width :])
            if len(shorter) < len(program) and differs(shorter):
                program = shorter
        if width == 1 and len(program) == before:
            return program
        width = max(width // 2, 1)


def _as_test(seed, program, settings, found):
    def alone(program):
        with Child(**settings) as fresh:
            return fresh.call(difference, program)

    if alone(program):
        with Child(**settings) as child:
            program = shrink(program, alone, lambda program: child.call(vetted, program))
        found = alone(program) or found
    else:
        found += "\nIt differs only after the programs that came before it."
    body = textwrap.indent("\n".join(program), " " * 8)
    remarks = textwrap.indent(f"{settings}\n{found}", "    # ")
    return f'def test_program_{seed}():\n{remarks}\n    check("""\n{body}\n    """)\n'


def try_program(child, seed):
    """None if all is well, and otherwise a test that fails."""
    program = child.call(generate, seed)
    if isinstance(program, str):
        return f"# Seed {seed} gave no program: {program}"
    found = child.call(difference, program)
    return found and _as_test(seed, program, child.settings, found)


def differences_at_once(seeds):
    programs = [generate(seed) for seed in seeds]
    with ThreadPoolExecutor(len(programs)) as pool:
        return "\n".join(filter(None, pool.map(difference, programs)))


def try_threads(child, seed):
    """Two of them run the same program, and so share its signatures and compilations."""
    return child.call(differences_at_once, [seed, seed, ~seed])


def try_chain(child, seed):
    found = child.call(chains.check, [seed])
    remarks = textwrap.indent(f"{child.settings}\n{found}", "    # ")
    return found and f"def test_chain_{seed}():\n{remarks}\n    chains.check([{seed}])\n"


def try_arithmetic(child, seed):
    found = child.call(arithmetic.differences, seed)
    remarks = textwrap.indent(found, "    # ")
    check = f"assert not arithmetic.differences({seed})"
    return found and f"def test_arithmetic_{seed}():\n{remarks}\n    {check}\n"
