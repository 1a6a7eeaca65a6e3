"""The analyst's workbench: routes that render HTML for htmx. They are not a public interface."""
