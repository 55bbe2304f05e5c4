"""Expected rates are from the providers' own price pages."""

import pytest

from simulator import Rates, Service, UsageError
from simulator.providers.prices import PriceBook, parse_rates
from simulator.providers.windows import model_window_tokens


@pytest.mark.parametrize(
    ("model", "service", "input_rate", "output_rate"),
    [
        ("claude-opus-4-8", Service(tier="standard", speed="standard", region="not_available"), 5, 25),
        ("claude-opus-4-8", Service(speed="fast"), 10, 50),
        ("claude-opus-4-6", Service(speed="fast"), 30, 150),
        ("claude-opus-4-8", Service(speed="fast", region="us"), 11, 55),
        ("claude-opus-4-8", Service(tier="batch"), 2.5, 12.5),
        ("claude-sonnet-4-5", Service(region="us"), 3, 15),
        ("claude-sonnet-4-5@20250929", Service("vertex", region="europe-west1"), 3.3, 16.5),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, 3.3, 16.5),
        ("bedrock/eu.anthropic.claude-sonnet-4-5-20250929-v1:0", Service(region="eu"), 3.3, 16.5),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", Service("amazon-bedrock"), 3, 15),
        ("claude-opus-4.8-fast", Service("github-copilot"), 10, 50),
        ("claude-opus-4.8-fast", None, 10, 50),
        ("anthropic--claude-4.6-opus", Service("proxy"), 5, 25),
        ("claude-4.5-haiku", None, 1, 5),
        ("claude-3-5-haiku-20241022", None, 0.8, 4),
        ("gpt-5.4", Service("openai-codex", tier="priority"), 5, 30),
        ("gpt-5.4", Service(tier="flex"), 1.25, 7.5),
        ("glm-5.2", Service("zai-coding-plan"), 1.4, 4.4),
        ("openrouter/qwen/qwen3-coder", None, 0.3, 1),
        ("deepseek/deepseek-r1:free", Service("openrouter"), 0, 0),
    ],
)
def test_rates_follow_the_service(model, service, input_rate, output_rate):
    rates = PriceBook(None, {}).rates(model, service)
    assert (rates.input, rates.output) == pytest.approx((input_rate, output_rate))


def test_an_unknown_fast_rate_is_unpriced():
    assert PriceBook(None, {}).rates("claude-haiku-4-5", Service(speed="fast")) is None


def test_only_a_service_that_changes_the_rates_changes_their_name():
    book = PriceBook(None, {})
    services = [None, Service("anthropic", "standard"), Service(speed="fast")]
    given = [book.rates("claude-opus-4-8", service) for service in services]
    assert list(book.used) == ["claude-opus-4-8", "claude-opus-4-8 (fast)"]
    # As the gate does, to judge a later run at a baseline's prices.
    again = PriceBook(None, {name: rates.scaled(3) for name, rates in book.used.items()})
    assert [again.rates("claude-opus-4-8", service).input for service in services] == [3 * r.input for r in given]


def test_a_price_given_for_a_model_holds_for_every_service():
    own = Rates(1, 2, 3, 4, 5)
    assert PriceBook(None, {"gpt-5.4": own}).rates("gpt-5.4", Service(tier="priority")) == own


def test_a_window_is_the_largest_prompt():
    assert [model_window_tokens(model) for model in ("gpt-5.3-codex", "gpt-5.4")] == [272_000, 1_050_000]


@pytest.mark.parametrize("text", ["1e308,1", "inf,1", "nan,1", "-1,1"])
def test_an_absurd_price_is_refused(text):
    with pytest.raises(UsageError, match="price"):
        parse_rates("own", text)
