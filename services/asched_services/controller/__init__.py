"""Keeps managed workloads at what they ask for, as one more user of the public subjects.

    requests ─▶ answers ─▶ ┌────────────┐ ─▶ rows ─▶ journal
    events ─▶ following ─▶ │ Controller │                │ then
                           └────────────┘ ─▶ pods ─▶ asched.pods

`asched.workloads.managed` decides. This package stores, sends and listens.
"""

from math import inf

import anyio

from asched.bus.answering import answer_requests
from asched.bus.client import Client, ExpiredError, UnavailableError
from asched.workloads.managed.controller import Controller
from asched_services.controller.answers import Answers
from asched_services.controller.following import Follower
from asched_services.controller.journal import Journal
from asched_services.controller.stepping import Stepper
from asched_services.runtime.service import Context


async def serve(context: Context) -> None:
    settings = context.settings
    names = context.names
    async with Client(settings.access, prefix=names.prefix, timeout=inf) as client, context.leading():
        journal = Journal(context.connection, names, context.name, settings.storage.replicas)
        rows, position = await journal.open()
        controller = Controller(rows, settings.storage.retention_s)
        follower = Follower(client, controller, position)
        stepper = Stepper(client, controller, journal, follower)
        answers = Answers(client, names, controller, stepper)
        try:
            await stepper.take_over()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(stepper.run)
                tasks.start_soon(answer_requests, context.connection, f"{names.workloads}*", answers.to_user)
                tasks.start_soon(answer_requests, context.connection, f"{names.commands}>", answers.to_node)
        except* ExpiredError as errors:
            raise UnavailableError(str(errors.exceptions[0])) from None  # Which starts the service again.
