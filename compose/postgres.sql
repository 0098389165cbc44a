-- Run once, on an empty volume. Tidegate needs no more than to own its database; the tests also
-- make databases of their own.
\getenv password ROLE_PASSWORD
CREATE ROLE tidegate LOGIN CREATEDB PASSWORD :'password';
CREATE DATABASE tidegate OWNER tidegate;
