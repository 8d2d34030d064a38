"""What `prepare` read, merged, could not match and dropped, and why."""

from collections import Counter
from collections.abc import Mapping

from training.prepare.aggregate import Plan
from training.prepare.categories import OTHER
from training.prepare.survey import Spilled
from training.prepare.times import show

_IMPRESSIONS = {
    "read": "impressions read",
    "unwanted": "  dropped by --where",
    "no user": "  dropped: no user id",
    "no time": "  dropped: no time",
    "outside": "  dropped: outside the whole windows",
    "no outcome": "  dropped: a missing or infinite outcome",
    "repeated": "  dropped: duplicates, to the millisecond",
    "kept": "impressions kept",
    "alike": "  like an earlier one, but the clock is too coarse to call them duplicates",
    "shuffled": "  shuffled where times tie, as the log is sorted by video, category or outcome",
    "several": "  split among several categories",
    "unmatched": "  unmatched in the video file, so `other`",
    "untagged": "  untagged, so `other`",
    "merged": "  merged into `other`, from {merged:,} categories",
}
_ROWS = {
    "rows": "rows, one for each user and window",
    "short": "  dropped: fewer than {least:,} impressions",
    "marginal": "  dropped: would have had fewer with longer videos",
    "written": "rows written, for {users:,} users",
    "featureless": "  unmatched in the user file, so their features are missing",
}


def summary(
    tally: Counter[str], exposure: Mapping[str | None, float], spilled: Spilled, plan: Plan
) -> str:
    merged = [tag for tag in exposure if tag and tag not in plan.categories]
    counts = tally + Counter(
        untagged=round(exposure.get(None, 0)) - tally["unmatched"],
        merged=round(sum(exposure[tag] for tag in merged)),
        rows=tally["short"] + tally["marginal"] + tally["written"],
    )
    figures = {"merged": len(merged), "least": plan.cutoff.least, "users": tally["users"]}
    lines = [
        f"{counts[name]:>13,} {text.format(**figures)}"
        for name, text in (_IMPRESSIONS | _ROWS).items()
        if counts[name]
    ]
    options, windows = spilled.options, spilled.windows
    if options.time:
        span = f"from {show(windows.start)} until {show(windows.end)} ({options.timezone})"
        lines.append(f"Windows: {windows.count:,}, {span}")
    counted = f"first {plan.cutoff.first:,} impressions" if plan.cutoff.first else "impressions"
    order = (
        ", in the log's order"
        if plan.cutoff.first and not (options.time or tally["shuffled"])
        else ""
    )
    named = ",".join(name for name in plan.categories if name != OTHER)
    lines.append(f"Shares: of each row's {counted}{order}")
    lines.append(f"Outcome: the {options.aggregate} of {options.outcome} over all its impressions")
    lines.append(f"Categories, for --categories: {named}")
    return "\n".join(lines)
