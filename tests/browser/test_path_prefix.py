from playwright.sync_api import expect

from stream_learner_api.app import create_app
from tests.support import services


def test_swagger_and_dashboard_request_only_urls_under_proxy_prefix(browser, monkeypatch):
    def create_proxied_app(*arguments):
        inner_app = create_app(*arguments)

        async def strip_prefix(scope, receive, send):
            await inner_app(scope | {"path": scope.get("path", "").removeprefix("/fraud")}, receive, send)

        return strip_prefix

    monkeypatch.setattr(services, "create_app", create_proxied_app)
    with services.run_api("memory://prefix") as base_url, browser.new_page() as page:
        prefix_url, requested_urls = f"{base_url}/fraud/", []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(f"{prefix_url}docs/")
        page.get_by_text("/readyz").click()
        page.get_by_role("button", name="Try it out").click()
        with page.expect_response(f"{prefix_url}readyz") as probe_response:
            page.get_by_role("button", name="Execute").click()
        assert probe_response.value.status == 200
        with page.expect_response(f"{prefix_url}dashboard/panels/**") as panel_response:
            page.goto(f"{prefix_url}dashboard/")
        assert panel_response.value.status == 200
        expect(page).to_have_url(f"{prefix_url}dashboard")
    assert [url for url in requested_urls if not url.startswith((prefix_url, "data:"))] == []
