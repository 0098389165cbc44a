"""Runs the real comparison against the cloud in memory."""

from tidegate.mirror.read.reads import MirrorRow
from tidegate.topics.mqtt import Down
from tidegate.verify.compare import compare
from tidegate.verify.device import DeviceSide


class HeldMirror:
    def __init__(self, cloud, table, until):
        self.lineage, self._cloud, self._until = cloud.lineages[table], cloud, until

    def catch_up(self, answer):
        self._until(
            lambda: (
                self.lineage.journal_epoch == answer.journal_epoch
                and self.lineage.server_watermark >= answer.queued_commit_seq
            )
        )

    def mapped(self, _, columns):
        return columns

    def expiry(self, _):
        return None

    def erased(self, _):
        return set()

    def count(self):
        return len(self._cloud.mirror[self.lineage.source_table])

    def pages(self):
        yield list(self.find(list(self._cloud.mirror[self.lineage.source_table])).values())

    def find(self, keys):
        mirror = self._cloud.mirror[self.lineage.source_table]
        return {
            key: MirrorRow("d", key, held.epoch_rank, held.commit_seq, 1, held.values, None, None)
            for key in keys
            if (held := mirror.get(key))
        }


def verify(cloud, table, tell, until, *, repair=False):
    """Returns the comparison, and the bytes that it took. `until` waits for a condition."""

    def exchange(request_id, payload):
        tell((Down.VERIFY, payload))
        until(lambda: request_id is None or request_id in cloud.replies)
        return cloud.replies.pop(request_id, None)

    device = DeviceSide(table, exchange)
    result = compare(device, HeldMirror(cloud, table, until), repair=repair)
    device.close()
    return result, device.traffic_bytes
