"""The comparison of strategies. `pipeline` calls the stages in order.

In this package, a row's risk is its probability of any label but the majority one.
"""
