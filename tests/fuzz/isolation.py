"""Runs trials in forked processes, so that a crash or a hang is a finding like any other.

The parent must not have used the device: each child starts it, with settings of its own.
"""

import multiprocessing
import os
import signal
import traceback

import torch

_PATIENCE = 300  # seconds for one trial


def _serve(connection, settings):
    os.environ.update(settings)
    torch.set_num_threads(1)
    while True:
        function, argument = connection.recv()
        try:
            connection.send(function(argument))
        except Exception:
            connection.send(traceback.format_exc())


class Child:
    def __init__(self, **settings):
        self.settings, self.process = settings, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """The next call starts a new process."""
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None

    def call(self, function, argument):
        """What the function returns, or else a text that says what went wrong."""
        if self.process is None:
            context = multiprocessing.get_context("fork")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.settings))
            self.process.start()
            theirs.close()
        self.connection.send((function, argument))
        try:
            if self.connection.poll(_PATIENCE):
                return self.connection.recv()
            outcome = f"no answer in {_PATIENCE} s"
        except EOFError:
            self.process.join()
            code = self.process.exitcode
            outcome = f"crashed: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}"
        self.stop()
        return outcome
