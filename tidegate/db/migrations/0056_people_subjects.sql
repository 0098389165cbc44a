-- The provider's id for the person whose sign-in this token is. NULL for any other token.
ALTER TABLE tidegate.api_tokens ADD subject text;
