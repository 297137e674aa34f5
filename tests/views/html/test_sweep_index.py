from playwright.sync_api import expect


def test_the_index_leads_to_the_reports(nightly, visit):
    sweep, _ = nightly
    # Requests may go only to pages that were visited.
    visit(sweep.path / sweep.results[0].folder / "report.html", scripts=False)
    page = visit(sweep.index, scripts=False)
    expect(page.locator("h1")).to_have_text("1 of 4 runs lowered")
    assert page.locator("#blockers summary b").all_inner_texts() == ["2", "2"]
    assert page.locator("#models .mark.failed").count() == 2
    page.check("#only-problems")
    assert page.locator("#models th.model:visible").all_inner_texts() == ["a", "b", "d"]
    page.click("#models .outcome a")
    expect(page.locator("#culprit h2")).to_contain_text("slice.Tensor")
