from stream_learner import Client
from stream_learner_cli.demo import shop
from tests.support.services import run_worker
from tests.support.waiting import wait_until_archived

END_TIME_SECONDS = 1_711_929_600  # 2024-04-01


def test_shop_has_queue_list_and_suggestion(redis_server, archive_url, compiled_kernels):
    with (
        run_worker(redis_server.url, archive_url=archive_url),
        Client(redis_server.url, archive_url=archive_url, timeout=60) as client,
    ):
        shop.create_shop(client, shop.simulate_shop(seed=1), END_TIME_SECONDS)
        wait_until_archived(client, shop.STREAM_NAME, timeout=300)
        assert client.list_reviews(shop.STREAM_NAME)["size"] > 100
        (summary,) = client.get_lists(shop.STREAM_NAME)["lists"]
        assert summary["size"] > 10 and summary["rules"] == [shop.LIST_RULE["name"]]
        suggestions = client.suggest_rules(shop.STREAM_NAME)["suggestions"]
        assert "email_domain == 'disposable.example'" in suggestions[0]["when"]
