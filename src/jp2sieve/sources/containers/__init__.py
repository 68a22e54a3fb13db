"""Files that hold images: archives, TIFF, DICOM and PDF."""
