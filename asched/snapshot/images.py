"""Which rows hold which images."""

from collections.abc import Iterable

from asched.objects.images import identities
from asched.objects.pod import Pod
from asched.snapshot.row import Row


class Images:
    def __init__(self) -> None:
        self.sizes: dict[str, dict[int, int]] = {}
        """For each name as nodes spell it, the size on each row that lists it."""
        self.running: dict[str, dict[int, int]] | None = None
        """For each image that placed pods use, how many do on each row. It is kept from the first `users` on."""
        self._spellings: dict[str, set[str]] = {}

    def users(self, image: str, rows: Iterable[Row | None]) -> dict[int, int]:
        """`rows` are all of the snapshot's."""
        if self.running is None:
            self.running = {}
            for row in filter(None, rows):
                for pod in row.pods.values():
                    self.count(pod, row, 1)
        return self.running.get(image, {})

    def count(self, pod: Pod, row: Row, change: int) -> None:
        assert self.running is not None
        for image in pod.shape.spec.pulls:
            users = self.running.setdefault(image, {})
            users[row.index] = users.get(row.index, 0) + change
            if not users[row.index]:
                del users[row.index]
                if not users:
                    del self.running[image]

    def update(self, row: Row, before: dict[str, int]) -> None:
        for name, _ in before.items() ^ row.images.items():  # Unlike `-`, this builds no set of all the items.
            if name in row.images:
                self._add(name, row)
            else:
                self._remove(name, row)

    def _add(self, name: str, row: Row) -> None:
        if name not in self.sizes:
            self.sizes[name] = {}
            for identity in identities(name):
                self._spellings.setdefault(identity, set()).add(name)
        self.sizes[name][row.index] = row.images[name]

    def _remove(self, name: str, row: Row) -> None:
        del self.sizes[name][row.index]
        if not self.sizes[name]:
            del self.sizes[name]
            for identity in identities(name):
                self._spellings[identity].remove(name)
                if not self._spellings[identity]:
                    del self._spellings[identity]

    def spellings(self, reference: str) -> tuple[str, ...]:
        """The names under which nodes list the image that a runtime would pull for this reference."""
        found = self._spellings.get(identities(reference)[0])
        return tuple(sorted(found)) if found else ()

    def holders(self, names: Iterable[str]) -> dict[int, int]:
        """The size by row, under the last of these names that the row lists. Do not write to it."""
        found = [self.sizes[name] for name in names if name in self.sizes]
        return found[0] if len(found) == 1 else {index: size for sizes in found for index, size in sizes.items()}
