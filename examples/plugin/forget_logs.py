from simulator import Context, Count, Role, Strategy


class ForgetLogs(Strategy):
    """Clears old shell output, but only when the cache is cold anyway."""

    keep: Count = 5
    """The newest results that stay."""

    def before_request(self, context: Context) -> None:
        if not context.cache_is_warm:
            for result in context.tool_results(except_newest=self.keep):
                if result.role is Role.SHELL:
                    context.replace(result, "[cleared]")
