"""Links that hold a secret, from a real server through a real mail server to Chromium."""

import re

from playwright.sync_api import expect

from tests.web.accounts.mail_server import mail_server
from tests.web.accounts.people import link_in
from tests.web.processes import PASSWORD, PATIENCE_SECONDS, Server, free_port, wait_for
from tests.web.test_browser import browser  # noqa: F401


def test_an_invitee_joins_resets_a_password_and_makes_a_token_with_no_secret_in_a_url(browser, processes):  # noqa: F811
    smtp_port, inbox = processes.enter_context(mail_server())
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    processes.env |= {"KERNELSCOPE_URL": url, "EMAIL_URL": f"smtp://127.0.0.1:{smtp_port}"}
    processes.shorten_first_start()
    process = processes.kernelscope("serve", "--port", str(port), "--workers", "0")
    server = Server(process, url, wait_for(lambda: re.search(r"/setup/\w+/", processes.output()))[0])
    server.create_account()
    server.post("/teams/1/invite/", email="ada@example.com", role="member")

    page, sent = processes.enter_context(browser.new_context(base_url=url)).new_page(), []
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    page.on("request", lambda request: sent.append(f"{request.url} {request.headers.get('referer')}"))
    page.goto(invitation := link_in(inbox.get(timeout=PATIENCE_SECONDS).get_content()))
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Email address").fill("ada@example.com")
    page.locator("[name=password1]").fill(PASSWORD)
    page.locator("[name=password2]").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Welcome to Team")).to_be_visible()

    page.context.clear_cookies()
    page.goto("/")
    page.get_by_role("link", name="Forgot your password?").click()
    page.get_by_label("Email address").fill("ada@example.com")
    page.keyboard.press("Enter")
    expect(page.get_by_text("a link is on its way")).to_be_visible()
    page.goto(reset := link_in(inbox.get(timeout=PATIENCE_SECONDS).get_content()))
    page.locator("[name=new_password1]").fill("another long one")
    page.locator("[name=new_password2]").fill("another long one")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Your password is changed")).to_be_visible()

    page.goto("/tokens/")
    page.get_by_label("Name", exact=True).fill("Laptop")
    page.keyboard.press("Enter")
    expect(page.get_by_text("export KERNELSCOPE_TOKEN=ks_")).to_be_visible()
    page.wait_for_load_state()
    page.reload()
    expect(page.get_by_text("export KERNELSCOPE_TOKEN=ks_")).to_have_count(0)
    expect(page.get_by_role("link", name="Revoke Laptop")).to_have_count(1)

    for link in (invitation, reset):
        assert link.partition("#")[2] not in "\n".join([*sent, processes.output()])
