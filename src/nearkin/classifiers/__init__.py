"""The methods of the lectures: one file each, or one folder where a method has parts."""
