-- How far Postgres was before `orders` read it. So `orders` has at least all that this promises.
{{ config(materialized='table') }}

select complete_through, settled_through from {{ source('tidegate', '_source') }}
