"""The bill by its causes, as frames."""

import pandas as pd

from abplatform.analysis.ledger.report import SPLITS, WasteReport
from abplatform.errors import InputError, unknown
from abplatform.render.spend import opportunities, waste
from abplatform.render.spend.waste_tables import TableName, waste_table
from abplatform.render.templates import fragment


class NotebookWaste:
    """It shows itself. `report` has the fields of `abplatform waste --json`."""

    def __init__(self, report: WasteReport) -> None:
        self.report = report

    def _repr_html_(self) -> str:
        return fragment("notebook_waste.html", report=self.report, waste=waste, opportunities=opportunities)

    def parts(self) -> pd.DataFrame:
        return self._frame("parts", "part")

    def details(self) -> pd.DataFrame:
        return self._frame("details", "part", "detail")

    def splits(self, by: str) -> pd.DataFrame:
        if by not in SPLITS:
            raise InputError(unknown("split", by, SPLITS))
        every = self._frame("splits", "name")
        return every[every.pop("by") == by].rename_axis(by)

    def opportunities(self) -> pd.DataFrame:
        return self._frame("opportunities", "change")

    def _frame(self, name: TableName, *index: str) -> pd.DataFrame:
        columns, rows = waste_table(self.report, name)
        frame = pd.DataFrame(rows, columns=columns).set_index(list(index))
        return frame.assign(data="simulated") if self.report.simulated else frame
