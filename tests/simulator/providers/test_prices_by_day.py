"""GPT-5.6 Sol's input cost $5, then $4 from 21 August 2026, and $5 again from 1 December. Priority doubles it."""

import json
import re
from datetime import date, datetime

import pytest
import time_machine
from support.format_writers import FORMATS, MODEL, START_S, generate, iso, write

import simulator
from simulator import Service
from simulator.providers.prices import PriceBook, has_ended, rates_by_model
from simulator.providers.windows import model_window_tokens
from simulator.wording.caveats import caveats

SOL = "gpt-5.6-sol"


def chat(folder, *times, model=SOL, **reply):
    """A request of 100,000 uncached tokens at each time."""
    messages = []
    for number, time in enumerate(times):
        usage = {"prompt_tokens": 100_000 + number, "completion_tokens": 0}
        messages += [
            {"role": "user", "content": "a", "timestamp": time},
            {"role": "assistant", "content": "", "timestamp": time, "usage": usage, **reply},
        ]
    (path := folder / "chat.json").write_text(json.dumps({"model": model, "messages": messages}))
    return path


def costs(path, **options):
    return simulator.run(path, "recorded", jobs=1, **options).requests["cost_usd"].round(3).to_list()


def test_a_session_that_spans_a_change_pays_both_prices(tmp_path):
    path = chat(tmp_path, "2026-11-30T23:59:00Z", "2026-12-01T00:01:00Z")
    assert costs(path) == [0.4, 0.5]
    assert costs(path, price_date="2026-09-01") == [0.4, 0.4]


def test_a_what_if_and_an_undated_session_get_the_newest_prices(tmp_path):
    assert costs(chat(tmp_path, None)) == [0.5]
    options = {"model": SOL, "cache": "none"}
    assert costs(chat(tmp_path, "2026-09-01T12:00:00Z", model="gpt-5.4"), **options) == [0.5]


@pytest.mark.parametrize(
    ("day", "rate"), [("2026-07-01", 10), ("2026-09-01", 8), ("2026-11-01", 8), ("2026-12-01", 10)]
)
def test_a_tier_costs_more_also_before_the_list_first_checked_it(day, rate):
    assert PriceBook(None, {}).rates(SOL, Service(tier="priority"), date.fromisoformat(day)).input == rate


@pytest.mark.parametrize("price_date", [None, date(2026, 1, 1)])
def test_stored_rates_apply_again_to_the_same_days(price_date):
    book, days = PriceBook(None, {}), [date(2026, 7, 1), date(2026, 9, 1), date(2026, 12, 5)]
    assert [book.rates(SOL, None, day).input for day in days] == [5, 4, 5]
    assert list(book.used) == [f"{SOL} (until 2026-08-20)", f"{SOL} (until 2026-11-30)", SOL]
    assert [has_ended(name, date(2026, 11, 30)) for name in book.used] == [True, False, False]
    again = PriceBook(price_date, {name: rates.scaled(3) for name, rates in book.used.items()})
    assert [again.rates(SOL, None, day).input for day in days] == [15, 12, 15]


def test_a_run_with_only_ended_rates_still_has_rates_for_its_model(tmp_path):
    results = simulator.run(chat(tmp_path, "2026-09-01T12:00:00Z"), "recorded", jobs=1)
    assert rates_by_model(json.loads(results.runs["settings"][0])["rates"])[SOL].input == 4


def test_a_tier_that_the_list_lacks_is_unpriced_and_named(tmp_path):
    results = simulator.run(chat(tmp_path, "2026-12-05T12:00:00Z", service_tier="warp"), "recorded", jobs=1)
    assert results.runs["cost_usd"].item() is None
    (note,) = [note for note in caveats(results) if note.startswith("Unpriced")]
    assert f"{SOL} (warp)" in note and "pip install --upgrade genai-prices" in note


@pytest.mark.parametrize(("model", "rate"), [("gpt-5.5-fast", 12.5), ("k3", 3), ("k3[1m]", 3), ("kimi-code/k3", 3)])
def test_clients_own_names_for_a_model_are_priced(model, rate):
    assert PriceBook(None, {}).rates(model).input == rate


@pytest.mark.parametrize(("model", "tokens"), [("gpt-6.2-sol", 922_000), (SOL, 922_000), ("deepseek-chat", 131_072)])
def test_a_window_is_what_the_provider_takes_as_input(model, tokens):
    assert model_window_tokens(model) == tokens


def test_the_estimated_part_of_a_bill_is_stated(tmp_path):
    path = chat(tmp_path, "2026-12-05T12:00:00Z", "2026-12-05T14:00:00Z", model="gpt-5.4")
    assert not [note for note in caveats(simulator.run(path, "recorded", jobs=1)) if "of the bill" in note]
    saved = json.loads(path.read_text())
    del saved["messages"][-1]["usage"]
    path.write_text(json.dumps(saved))
    assert [note for note in caveats(simulator.run(path, "recorded", jobs=1)) if "$0.25 of the bill (50.0%)" in note]


def test_advice_keeps_the_bill_of_its_day_and_counts_savings_at_the_present_price(tmp_path):
    def advice(day):
        rounds = generate(0, 3)
        text = FORMATS["pi"].text(FORMATS["pi"].build(rounds)).replace(MODEL, SOL)
        moved_s = round(datetime.fromisoformat(day).timestamp()) - START_S
        for one in rounds:
            text = text.replace(str(one.start_s * 1000), str((one.start_s + moved_s) * 1000))
        text = re.sub(r'"timestamp": "\d{4}-\d\d-\d\d', f'"timestamp": "{day[:10]}', text)
        with time_machine.travel("2027-01-02"):
            return simulator.advise(write(tmp_path / day[:10] / "s.jsonl", text), jobs=1)

    cheap, dear = (advice(f"{day}{iso(START_S)[10:]}") for day in ("2026-09-01", "2026-12-15"))
    assert cheap.bill_usd < 0.9 * dear.bill_usd
    assert cheap.advice[0].simulated_usd == pytest.approx(dear.advice[0].simulated_usd)
    assert ["A price has changed" in one.text for one in (cheap, dear)] == [True, False]
