"""What the agent and the cloud say to each other, and when: messages, rules and the connection.

It imports nothing that uses the state file.
"""
