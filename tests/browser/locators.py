HTML_MARKUP = "<img src=x><b>bold</b>"


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True).first


def count_injected_elements(page):
    """Count the elements that an unescaped `HTML_MARKUP` would create."""
    return page.locator("img, b").count()


def get_link(page, name):
    return page.get_by_role("link", name=name, exact=True).first


def get_statistics(container):
    """Return the text of each statistic, with its note, by name."""
    names, values = (container.locator(tag).all_inner_texts() for tag in ("dt", "dd"))
    return {name: " ".join(value.split()) for name, value in zip(names, values, strict=True)}


def set_analyst_name(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
