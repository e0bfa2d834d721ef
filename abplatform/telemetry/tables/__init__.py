"""Usage tables turned into events. `reading` joins the parts, and `layout` finds each field's column."""
