"""What an experiment leaves out of its verdict and its kill switch. The store keeps all of it."""

from datetime import datetime, time
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from abplatform.config.fields import Definition, Moment, Name, as_list
from abplatform.config.metric import Filters
from abplatform.errors import InputError


def _whole_day(moment: datetime) -> datetime:
    if moment.tzinfo or moment.time() != time():
        raise InputError("takes whole days. Write each like 2026-09-09")
    return moment


class Exclusion(Definition):
    users: Annotated[list[Name], BeforeValidator(as_list)] = Field(
        default=[], description="The ids of users to leave out."
    )
    where: Filters = Field(
        default={},
        description="Values for each attribute. Exposures and events that match them all are left out.",
    )
    days: Annotated[list[Annotated[Moment, AfterValidator(_whole_day)]], BeforeValidator(as_list)] = Field(
        default=[], description="Dates to leave out, in the database's time zone."
    )

    def __bool__(self) -> bool:
        return bool(self.users or self.where or self.days)
