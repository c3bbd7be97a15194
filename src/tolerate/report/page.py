"""The HTML form of `check` and `coverage`: one page that loads nothing."""

import base64
import hashlib
from collections import Counter
from datetime import UTC

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.report.page_capacity import capacity_table
from tolerate.report.page_columns import grouping_for
from tolerate.report.page_map import check_map, coverage_map
from tolerate.report.text import harmless, harmless_command, verdict_colour
from tolerate.results.coverage import CoverageReport
from tolerate.results.impacts import CheckReport
from tolerate.simulate.change import NodeChange

_MOST_ROWS = 1000


def render_page(report: CheckReport | CoverageReport, snapshot: Snapshot, change: NodeChange) -> str:
    grouping = grouping_for(change)
    if isinstance(report, CheckReport):
        check, heat = report, check_map(report, snapshot, change, grouping)
    else:
        check, heat = None, coverage_map(report, snapshot, change, grouping)
    rows = heat.worst_first if heat else []
    page = _TEMPLATES.get_template("page.html").render(
        report=report,
        time=_time_of(snapshot),
        is_dump=snapshot.taken is None,
        drain=check.drain if check else None,
        pools=check.pools if check else (),
        domains=check.domains if check else (),
        domain=change.domain,
        grouping=grouping.value,
        capacity=capacity_table(check, change, grouping) if check else None,
        heat=heat,
        rows=rows[:_MOST_ROWS],
        left_out=Counter(row.status for row in rows[_MOST_ROWS:]),
        most_rows=_MOST_ROWS,
    )
    # In ASCII, it survives whatever encoding a shell redirects it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _time_of(snapshot: Snapshot) -> str | None:
    """Files that hold no time are dated at the epoch."""
    return f"{snapshot.now.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if snapshot.now.timestamp() else None


def _digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _shown(value: object) -> object:
    """Markup is the page's own. Any other text may be a cluster's."""
    return f"{value:,}" if isinstance(value, int) else value if isinstance(value, Markup) else harmless(str(value))


_TEMPLATES = Environment(
    loader=PackageLoader("tolerate.report", "."), autoescape=True, finalize=_shown, undefined=StrictUndefined
)
_TEMPLATES.filters.update(digest=_digest, count=count, some=some, command=harmless_command, colour=verdict_colour)
