-- What the groups of a person who signed in by OpenID Connect allow. NULL for any other token.
ALTER TABLE tidegate.api_tokens ADD grants jsonb;
