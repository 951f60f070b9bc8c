"""The answer under other assumptions."""
