"""What adapts Faust to Tidegate: the Kafka driver, the inbox, group membership and metrics.

It imports no agent.
"""
