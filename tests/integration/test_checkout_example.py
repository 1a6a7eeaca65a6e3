from fastapi.testclient import TestClient

from examples import checkout
from tests.support.services import run_worker
from tests.support.waiting import wait_until, wait_until_drained


def test_checkout_decides_with_and_without_a_worker(redis_url, client, compiled_kernels, monkeypatch):
    def post_payment(payment_id, amount):
        return http_client.post(
            "/payments", json={"id": payment_id, "amount": amount, "country": "FR"}
        ).json()

    monkeypatch.setenv("STREAM_LEARNER_REDIS_URL", redis_url)
    with TestClient(checkout.app) as http_client:
        assert post_payment("small", 20) == {"accepted": True, "fallback": True}
        assert post_payment("large", 5000) == {"accepted": False, "fallback": True}
        wait_until(lambda: client.status("checkout")["fallbacks"] == 2)
        monkeypatch.setattr(checkout, "TIMEOUT_SECONDS", 60)
        with run_worker(redis_url):
            assert post_payment("predicted", 5000) == {"accepted": True, "fallback": False}
            assert http_client.post("/payments/predicted/outcome?is_fraud=true").status_code == 202
            wait_until_drained(client, "checkout")
    assert client.event("checkout", "predicted")["label"] is True
