"""Replicas that speak through a Lease in memory, by a clock that is moved by hand."""

import threading
from datetime import UTC, datetime

from kueue_gc.cluster.elector import Elector
from kueue_gc.sweep.brakes.brake import Brakes
from kueue_gc.sweep.brakes.breaker import BreakerBrake, BreakerMemory
from kueue_gc.sweep.brakes.lease_state import APPROVAL, BREAKER
from kueue_gc.sweep.brakes.own_lease import OwnLease
from tests.cluster.leases import MemoryLease
from tests.core.planning import settings_of
from tests.sweep.brakes.plans import NOW, approval_of, plan
from tests.sweep.simulation import JumpingTime

ARMED = {"dryRun": False, "brakes": {"maxDue": 10}, "leaderElection": {"enabled": True}}


def moment(seconds=0):
    return datetime.fromtimestamp(NOW + seconds, UTC)


class Replica:
    def __init__(self, scene, store=None, **config):
        settings, self.memory = settings_of(ARMED | config), BreakerMemory()
        own = OwnLease(self.memory, scene.time.clock, is_daemon=True, own_store=lambda: store)
        self.brakes = Brakes([own, BreakerBrake(self.memory, settings, is_daemon=True)])
        own.configure(settings, self.brakes.holding)
        self.elector = Elector(scene.lease, 15, own, scene.time.clock.monotonic)
        self.look = self.elector.campaign
        self.look()

    @property
    def causes(self):
        return [each.cause for each in self.brakes.holding()]

    def judge(self, due):
        held_back = self.brakes.before_sweep(plan(due), threading.Event())
        return held_back and held_back.cause


class Scene:
    def __init__(self):
        self.time, self.lease = JumpingTime(NOW), MemoryLease()
        self.leader, self.standby = Replica(self), Replica(self)

    def write(self, annotation, value):
        self.lease.annotate(annotation.written(self.lease.annotations, value))

    def look(self):
        self.leader.look()
        self.standby.look()

    def fail_over(self):
        self.standby.look()
        self.time.now += 15
        assert self.standby.look()

    def trip_and_approve(self, count):
        assert self.leader.judge(count) == "tripped"
        self.look()
        self.write(APPROVAL, approval_of(BREAKER.read(self.lease.annotations).trip))
        self.look()
