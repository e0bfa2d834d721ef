"""A seeded team of developers: who works when, and how large each session is.

The spreads are set so that cost per user, per user-day and per session has about the tails of a
public Copilot usage export, in which 1% of users spend a fifth of the total.
"""

from dataclasses import dataclass

import numpy as np

from abplatform import clock

SURFACES = {"cli": 0.55, "app": 0.3, "code-review": 0.15}
REST_DAY_ACTIVITY = 0.12


@dataclass(frozen=True)
class Session:
    user: str
    id: str
    surface: str
    starts_at: int
    size: float  # how much work is in it
    seed: int


class Team:
    def __init__(self, users: int, *, seed: int) -> None:
        self._seed = seed
        random = np.random.default_rng([seed, 0])
        keenness = random.normal(size=users)
        self._chance_of_a_day = 1 / (1 + np.exp(0.75 - 1.25 * keenness))
        self._extra_sessions = np.exp(0.55 * keenness + 0.35 * random.normal(size=users) - 0.15)
        # A few people run agents far harder than any lognormal would have them do.
        self._appetite = np.exp(0.17 * keenness + 0.32 * random.normal(size=users)) * _tail(
            random, 1.6, users
        )
        self._surface = random.choice(list(SURFACES), users, p=list(SURFACES.values()))

    def sessions(self, day: int, midnight: int) -> list[Session]:
        """The sessions of the team's day number `day`, in order. Two days in seven are rest days."""
        random = np.random.default_rng([self._seed, 1, day])
        chance = self._chance_of_a_day * (REST_DAY_ACTIVITY if day % 7 >= 5 else 1)
        active = np.flatnonzero(random.random(len(chance)) < chance)
        mood = np.exp(0.33 * random.normal(size=len(active)))
        counts = 1 + random.poisson(self._extra_sessions[active] * mood)
        users = np.repeat(active, counts)
        luck = np.exp(0.3 * random.normal(size=len(users))) * _tail(random, 1.65, len(users))
        sizes = 0.21 * self._appetite[users] * np.repeat(mood, counts) * luck
        starts = midnight + (random.triangular(6, 13, 21, len(users)) * clock.HOUR).astype(int)
        seeds = random.integers(2**62, size=len(users))
        return [
            Session(
                f"sim-{users[n]:05}",
                f"d{day}s{n}",
                str(self._surface[users[n]]),
                int(starts[n]),
                float(sizes[n]),
                int(seeds[n]),
            )
            for n in np.argsort(starts)
        ]


def _tail(random: np.random.Generator, shape: float, count: int) -> np.ndarray:
    """Pareto, cut where a real quota or a real day would end it."""
    return np.minimum(1 + random.pareto(shape, count), 100)
