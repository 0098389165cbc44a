"""A source's webhook, set and tried in the console."""

from tests.webhooks import receiving


def test_a_webhook_is_set_tested_and_deleted(open_console, source):
    console, own = open_console(everything=True), open_console()
    own.click("Sources").click("Notifications").shows("Only a manager of all sources").check()
    console.page.goto(own.page.url)
    with receiving() as receiver:
        console.field("Address").fill("127.0.0.1")
        console.click("Set the webhook").shows("starts with https://").check()
        console.field("Address").fill(f"{receiver.url}/private")
        console.click("Set the webhook").shows("whsec_").check().click("Go to the notifications")
        console.click("Send a test").shows("this is a test", "Delivered").check()
        assert len(receiver.taken("test")) == 1 and "private" not in console.page.content()
    console.click("Delete the webhook").field("Delete it").check()
    console.click("Delete the webhook").shows("Deleted the webhook", "No webhook")
