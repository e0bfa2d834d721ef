"""What a simulated variant truly does to a population's events."""

from dataclasses import dataclass

import numpy as np

from abplatform.stats.sequential import Floats, Ints, Mask
from benchmarks.populations import Events

LIGHT_USERS, HEAVY_USERS = 0.7, 0.05  # as shares of all users, ranked by their spend
CONTINUED = 0.3  # of conversations, where some are abandoned


@dataclass(frozen=True)
class Effect:
    cost: float = 1.0
    success: float = 1.0
    seconds: float = 1.0
    credits_per_session: float = 0.0  # a fixed cost on top
    speed: float = 1.0  # all of a session happens this many times sooner
    between_users: float = 0.0  # the standard deviation of the log of users' own effects
    light_users: float | None = None  # their cost. The others' is such that the bill is still `cost`
    most_users: float | None = None  # likewise, of all but the heavy users
    spread: float = 0.0  # noise on each unit's cost, with mean 1. Below 0, it is control that has it
    runaways: tuple[float, float] = (0, 1)  # the share of units that run away, and their cost
    abandoned: float = 0.0  # of the conversations that would go on on the user's next day

    def mean_costs(self, user: Ints, credits: Floats, random: np.random.Generator) -> Floats:
        """Of each unit in the variant, relative to control. The cost of runaways is part of it."""
        spend = np.bincount(user, credits)
        own = np.full(len(spend), self.cost)
        if self.between_users:
            own *= _noise(self.between_users, len(spend), random)
        for cost, share in ((self.light_users, LIGHT_USERS), (self.most_users, 1 - HEAVY_USERS)):
            if cost is not None:
                theirs = spend <= np.quantile(spend, share)
                others = (self.cost * spend.sum() - cost * spend @ theirs) / (spend @ ~theirs)
                own = np.where(theirs, cost, others)
        chance, cost = self.runaways
        means: Floats = own[user] * (1 - chance) + chance * cost
        return means

    def costs(self, means: Floats, in_variant: Mask, random: np.random.Generator) -> Floats:
        """What each unit's credits are multiplied by, in the arm that it is in."""
        chance, cost = self.runaways
        ours = np.where(random.random(len(means)) < chance, cost, (means - chance * cost) / (1 - chance))
        is_noisy = in_variant == (self.spread > 0)
        noise = np.where(is_noisy, _noise(abs(self.spread), len(means), random), 1)
        return np.where(in_variant, ours, 1) * noise

    def on_quality_and_time(self, events: Events, in_variant: Mask, random: np.random.Generator) -> None:
        events["seconds"] *= np.where(in_variant, self.seconds / self.speed, 1)
        if self.success < 1:
            kept = random.binomial(events["successes"].astype(int), self.success)
            events["successes"] = np.where(in_variant, kept, events["successes"])
        sooner = (events["time"] - events["session_began"]) * (1 - 1 / self.speed)
        events["time"] -= (sooner * in_variant).astype(int)

    def overnight(
        self, events: Events, unit: Ints, user: Ints, in_variant: Mask, random: np.random.Generator
    ) -> tuple[Events, Ints]:
        """Half the cost of some conversations falls on their user's next day. Abandoned, it starts afresh."""
        began = np.full(len(user), events["time"].max())
        np.minimum.at(began, unit, events["session_began"])
        has_next = np.append(user[1:] == user[:-1], False)
        luck = random.random(events["session"].max() + 1)[events["session"]]
        goes_on = has_next[unit] & (luck < CONTINUED)
        events["credits"][goes_on] /= 2
        rest, owner = events[goes_on], unit[goes_on]
        rest["time"], rest["tasks"], rest["successes"], rest["seconds"] = began[owner + 1], 0, 0, 0
        is_new = in_variant[owner] & (luck[goes_on] < CONTINUED * self.abandoned)
        rest["session"] += is_new * (events["session"].max() + 1)
        rest["session_began"][is_new] = rest["time"][is_new]
        return np.concatenate([events, rest]), np.concatenate([unit, owner + is_new])


AT_THE_MARGINS = Effect(cost=1.05, success=0.95, seconds=1.10)


def _noise(sigma: float, count: int, random: np.random.Generator) -> Floats:
    return random.lognormal(-(sigma**2) / 2, sigma, count)
