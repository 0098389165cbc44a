"""What adapts Faust to Tidegate: the driver, the inbox, services, supervision and metrics.

It imports no agent.
"""
