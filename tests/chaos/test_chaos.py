import pytest

from tests.chaos.databases import PostgresDatabase, SqliteDatabase
from tests.chaos.deployments import ClusterDeployment, ManagedDeployment, SingleDeployment
from tests.chaos.run import run_chaos

ARCHIVE_FAULTS = ["kill_archivers", "stop_database"]
REDIS_FAULTS = ["kill_redis", "suspend_redis", "exhaust_memory", "cause_evictions"]
WORKER_FAULTS = ["suspend_worker", "kill_worker", "terminate_worker"]
RUNS = {
    "single": (
        SingleDeployment,
        SqliteDatabase,
        [*ARCHIVE_FAULTS, *REDIS_FAULTS, "disrupt_other_streams", *WORKER_FAULTS],
    ),
    "postgres": (SingleDeployment, PostgresDatabase, [*ARCHIVE_FAULTS, "kill_redis", "kill_worker"]),
    "managed": (ManagedDeployment, SqliteDatabase, ["fail_over", "disrupt_other_streams"]),
    "cluster": (
        ClusterDeployment,
        SqliteDatabase,
        ["fail_over", "kill_shard", "disrupt_other_streams", "suspend_worker"],
    ),
}


@pytest.mark.parametrize("run_name", RUNS)
def test_outputs_and_archive_match_run_without_faults(run_name, tmp_path, compiled_kernels):
    deployment_class, database_class, fault_names = RUNS[run_name]
    with deployment_class(tmp_path) as deployment, database_class(tmp_path) as database:
        counts = run_chaos(deployment, database, len(fault_names), fault_names)
    assert all(counts[name] == 1 for name in fault_names)
    assert counts["archived"] == counts["predictions"]
    assert min(counts["predictions"], counts["mistakes"], counts["rejected"]) > 100
    assert min(counts[name] for name in ("late_events", "verdicts", "ticks", "rewound_streams")) > 0
