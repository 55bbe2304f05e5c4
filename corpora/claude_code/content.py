"""The text and media in a message's content, which is a string, a part or a list of either."""

from corpora.claude_code.records import Media, Part
from simulator.messages import MEDIA_ALLOWANCE_TOKENS, image_tokens

Content = str | list[Part | str] | list[Part] | Part | None


def parts_of(content: Content) -> list[Part]:
    items = content if isinstance(content, list) else [] if content is None else [content]
    if len(items) == 1 and type(part := items[0]) is Part:  # Nearly every record.
        return [part]
    return [Part("text", item) if isinstance(item, str) else item for item in items]


def text_and_media(content: Content, model: str = "") -> tuple[str, int]:
    """The text, and the tokens of images and documents."""
    if isinstance(content, str):
        return content, 0
    texts, media_tokens = [], 0
    for part in parts_of(content):
        source = part.source if isinstance(part.source, Media) else Media()
        if part.type == "image":
            media_tokens += image_tokens(source.data, model)
        elif part.type == "document" and source.type != "text":
            media_tokens += MEDIA_ALLOWANCE_TOKENS
        elif text := part.text or source.data:
            texts.append(text)
    return "\n".join(texts), media_tokens


def rendered_text(rendered: list[Part] | str | None) -> str:
    """What the client says that it sent for an attachment."""
    return "\n".join([part.text or text_and_media(part.content)[0] for part in parts_of(rendered)])
