"""`curves`, from start to finish."""

import math

from training.learners.curves.link import likely_links
from training.learners.curves.member import MemberSpec, fit_member, set_up
from training.learners.curves.merging import merge
from training.learners.curves.settings import CurvesSettings
from training.learners.interface import Fit, Job
from training.parallel.shards import Shard

DEFAULTS = CurvesSettings()


def fit(job: Job, settings: CurvesSettings = DEFAULTS) -> Fit:
    problem = set_up(
        job.shards, job.n_rows, job.columns, job.nuisance, job.sample, job.expected, settings
    )
    if job.n_rows > len(job.sample.bins):
        job.shards.map(Shard.forget_logs)
    links = likely_links(problem, job.sample, job.nuisance, job.seed)
    cost = job.sample.shares.shape[1] * (job.n_rows + 20_000)
    n_members = next(count for most, count in settings.members if cost <= most)
    max_parts = job.trees and math.ceil(job.trees / n_members)
    members = []
    for i in range(n_members):
        job.progress("Response curves", i / n_members)
        link = links[(i + i // 2) % len(links)]  # each link meets each kind of member
        spec = MemberSpec(link, i % 2 == 0, [job.seed, i], settings.max_cycles, max_parts)
        members.append(fit_member(problem, spec))

    forest, shapes = merge(job, problem, members)
    summary = {
        "links": ["log" if link.log else "identity" for link in links],
        "members": n_members,
        "trees": len(forest.layout),
        "lookups": len(forest.lookups),
        "knots": shapes.knots.shape[1],
        "caution": shapes.caution,
        "convergence": [list(point) for point in members[0].history],
        "convergence_measure": "variance left unexplained, in the first member",
    }
    return Fit(forest, shapes, summary)
