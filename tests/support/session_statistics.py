"""One way to measure sessions, for generated and recorded ones alike."""

from collections import Counter, defaultdict

from simulator import Input, Kind, Role


def fitted_needs(conversation):
    """For each step, the needs that the generator imitates: quotes, and references that only results supplied."""
    result_ids = {result.id for step in conversation.steps for result in step.results}

    def only_results(piece, source_id):
        holders = conversation.holders[piece]
        return result_ids.issuperset(holders[: holders.index(source_id) + 1])

    def is_fitted(need):
        return need.kind == "quote" or (
            need.kind == "reference" and any(map(only_results, need.pieces, need.source_ids))
        )

    return [list(filter(is_fitted, step.needs)) for step in conversation.steps]


class Statistics:
    def __init__(self, sessions):
        self.samples = defaultdict(list)
        self.counts = Counter()
        for session in sessions:
            for conversation in session.conversations:
                self.counts["requests"] += len(conversation.steps)
                self.counts.update(need.kind for needs in fitted_needs(conversation) for need in needs)
                if conversation.agent_id is None:
                    self._add(conversation)

    def quantile(self, name, share):
        values = sorted(self.samples[name])
        return values[int(share * len(values))]

    def share(self, name, holds=bool):
        return sum(map(holds, self.samples[name])) / len(self.samples[name])

    def per_request(self, kind):
        return self.counts[kind] / self.counts["requests"]

    def figures(self):
        """The figures on which generated and public sessions are compared."""
        return {
            "Quote needs": 100 * self.per_request("quote"),
            "Reference needs": 100 * self.per_request("reference"),
            "Mean growth": sum(self.samples["growth"]) / len(self.samples["growth"]),
            "Mean output": sum(self.samples["output"]) / len(self.samples["output"]),
            "Requests that start a turn": 100 * self.share("starts turn"),
            "Pauses over 5 minutes": 100 * self.share("pause", lambda pause_s: pause_s > 300),
            "Reads of a file read before": 100 * self.share("reread"),
            "Quotes from 10 results back": 100 * self.share("quote distance", lambda distance: distance >= 10),
            **{f"Median {tool} result": self.quantile(tool, 0.5) for tool in ("Read", "Bash", "Grep", "Edit")},
        }

    def _add(self, conversation):
        samples, read_paths, results_before, results = self.samples, set(), {}, 0
        for index, (step, needs) in enumerate(zip(conversation.steps, fitted_needs(conversation), strict=True)):
            inputs = [block for event in step.events if isinstance(event, Input) for block in event.blocks]
            if index:
                samples["growth"].append(sum(block.tokens for block in (*inputs, *step.reply, *step.results)))
                samples["starts turn"].append(any(block.kind is Kind.USER for block in inputs))
                if samples["starts turn"][-1]:
                    samples["pause"].append(sum(event.delay_s for event in step.events) + step.delay_s)
            samples["output"].append(step.output_tokens)
            samples["latency"].append(step.latency_s)
            for need in needs:
                source_id = Counter(need.source_ids).most_common(1)[0][0]
                if source_id in results_before:
                    samples[f"{need.kind} distance"].append(results - results_before[source_id])
            if step.results:
                samples["width"].append(len(step.results))
            results_before |= dict.fromkeys((block.id for block in step.reply), results)
            for result in step.results:
                results_before[result.id] = results
                results += 1
                samples["tool"].append(result.tool.name)
                samples[result.tool.name].append(len(result.text))
                if result.role is Role.READ and result.tool.name == "Read":
                    samples["reread"].append(result.path in read_paths)
                    read_paths.add(result.path)
