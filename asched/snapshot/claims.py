"""Which placed pods use which claims, and what was promised to claims that are not bound yet."""

from asched.objects.pod import Pod
from asched.snapshot.row import Row


class Claims:
    def __init__(self) -> None:
        self.users: dict[str, dict[str, Row]] = {}
        """By claim: the row of each pod that uses it."""
        self.reserved: dict[str, dict[str, Row]] = {}
        """By volume: the row of each pod that reserved it."""

    def add(self, pod: Pod, row: Row) -> None:
        for claim in pod.claims:
            self.users.setdefault(claim, {})[pod.key] = row
        for volume in filter(None, pod.volumes.values()) if pod.assigned else ():
            self.reserved.setdefault(volume, {})[pod.key] = row

    def remove(self, pod: Pod) -> None:
        for claim in set(pod.claims):
            del self.users[claim][pod.key]
            if not self.users[claim]:
                del self.users[claim]
        for volume in set(filter(None, pod.volumes.values())):
            del self.reserved[volume][pod.key]
            if not self.reserved[volume]:
                del self.reserved[volume]

    def promise(self, claim: str) -> tuple[str, Row] | None:
        """The volume, or "" for one to be provisioned, that a placed pod chose for this claim, and that pod's row."""
        for key, row in sorted(self.users.get(claim, {}).items()):
            if (volume := row.pods[key].volumes.get(claim)) is not None:
                return volume, row
        return None
