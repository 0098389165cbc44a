-- Run once, on an empty volume. Tidegate needs no more than to own its database; the tests also
-- make databases of their own. prepare.py gives the role its password.
CREATE ROLE tidegate LOGIN CREATEDB;
CREATE DATABASE tidegate OWNER tidegate;
